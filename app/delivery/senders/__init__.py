"""One module for each kind of channel, with send(context, channel, delivery), which raises DeliveryFailed."""
