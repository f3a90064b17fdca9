"""Judge predictors on held-out data, beside baselines that need no model."""
