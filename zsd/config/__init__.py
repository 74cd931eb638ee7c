"""params.yaml as typed objects, and the paths of artifacts. No module here imports torch."""
