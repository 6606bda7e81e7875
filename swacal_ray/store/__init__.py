"""Everything that a run keeps, on a disk or in S3."""
