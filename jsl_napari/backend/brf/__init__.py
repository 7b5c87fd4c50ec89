"""Boosted random fields (Torralba, Murphy and Freeman, 2004): b = s(F + G), round by round."""
