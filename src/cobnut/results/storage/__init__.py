"""Results on disk, and in the forms of other libraries."""
