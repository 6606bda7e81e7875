"""Each method turns stored weights into a predictor."""
