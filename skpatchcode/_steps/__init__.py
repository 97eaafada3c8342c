"""The codec's steps: rows, Laplacian, chopper, dictionaries, encoders, vectorizer."""
