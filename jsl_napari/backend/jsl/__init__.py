"""Joint segmentation and labeling (Ion, Carreira and Sminchisescu, 2011)."""
