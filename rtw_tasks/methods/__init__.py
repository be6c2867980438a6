"""One file a method. To add one, subclass `Neighbours` or `Fitted` and name it in `settings.schema.METHODS`."""
