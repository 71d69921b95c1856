"""What a first stage learns from: a site's recordings and labels, and the batches that are drawn from them."""
