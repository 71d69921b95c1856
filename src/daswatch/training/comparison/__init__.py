"""Cross-validation of several ways to train, by recording and over paired seeds."""
