"""Each protocol writes requests and reads replies in one wire format."""
