"""Each test's result before and after a change, and what follows from them."""
