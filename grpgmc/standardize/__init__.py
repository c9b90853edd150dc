"""Groups, interactions and latent copies: one reversible map from columns to coordinates."""
