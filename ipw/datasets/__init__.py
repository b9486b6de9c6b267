"""One benchmark a file: where it is, its prompt, its scorer and its default tools."""

# name -> a `Dataset`
_BUILT_IN = {
    "arithmetic": "ipw.datasets._arithmetic:DATASET",
    "gaia": "ipw.datasets._gaia:DATASET",
    "gsm8k": "ipw.datasets._gsm8k:DATASET",
}
