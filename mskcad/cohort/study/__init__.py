"""A study: a folder of images that the user labels one by one, and the models that learn from them."""
