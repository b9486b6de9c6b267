"""A meter on another machine: its server, the link to it, and its clock."""
