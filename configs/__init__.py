"""The shipped studies, one config each."""
