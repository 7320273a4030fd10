"""The cases of `sem bench`, and the code that times them."""
