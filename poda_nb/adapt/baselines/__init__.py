"""The methods that PØDA is compared with."""
