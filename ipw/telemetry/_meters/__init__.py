"""Meters that ipw asks over HTTP: exporters, plugs and a server's controller. One kind a file."""
