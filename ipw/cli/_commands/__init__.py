"""Each file is the command of its name, and holds it as `command`. Heavy imports go inside the function."""
