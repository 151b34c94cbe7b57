"""What the product decides, on recordings and in simulations. No model is called."""
