"""The type of every record that ipw stores or gives out. At run time each is a plain dictionary."""
