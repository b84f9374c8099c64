"""The cells' neighbourhoods, and the network that they define."""
