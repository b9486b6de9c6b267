"""Built-in tools, and adapters for the user's own."""

# name -> the function or class that is the tool; a class takes the tool's settings as keywords.
_BUILT_IN = {
    "calculator": "ipw.tools._calculator:Calculator",
}
