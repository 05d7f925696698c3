"""Given a model: filters, smoothers and the streaming tracker."""
