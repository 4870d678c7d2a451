"""Reading lowered programs."""

import re


def rounded_products(text):
    """The products in a StableHLO module whose operands a GPU or TPU would round."""
    products = [line for line in text.splitlines() if re.search(r"stablehlo\.(dot_general|convolution)", line)]
    return [line for line in products if line.count("HIGHEST") < 2]
