"""What each stage of dvc.yaml does: it reads artifacts, calls the library and writes artifacts."""
