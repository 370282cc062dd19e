"""Peer groups of furnaces: an encoder and a Gaussian mixture."""
