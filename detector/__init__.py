"""The DVC pipeline that builds and measures the default detector. See docs/default-detector.md."""
