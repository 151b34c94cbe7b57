from solution import display_name

assert display_name("Ada", "Lovelace") == "Lovelace, Ada"
assert display_name("Alan", "Turing") == "Turing, Alan"
