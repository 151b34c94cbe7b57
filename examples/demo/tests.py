from solution import average

assert average([1, 2, 3]) == 2
assert average([4, None, 8]) == 6
