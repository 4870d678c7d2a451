"""The engine: tasks, preprocessing, optimisers and batches of fits. It knows no method."""
