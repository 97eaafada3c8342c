"""Features for classification: patches coded and pooled (Coates and Ng)."""
