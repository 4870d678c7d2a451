"""The trained model: training it, storing it, and running it on recordings and streams."""
