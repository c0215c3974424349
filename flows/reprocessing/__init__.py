"""`headland reprocess`: assess a live farm's stored readings again, in this process, and rewrite a span of them."""
