"""The simulated plants: a scenario goes in, a data set comes out."""
