"""Teaching a part from one picture and finding it again."""
