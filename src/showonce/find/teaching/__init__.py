"""What is derived from the images that a user shows: the silhouette, a grasp, and further examples."""
