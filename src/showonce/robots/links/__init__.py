"""The links. `base` has the protocol; `showonce.station.link_config.LINK_TYPES` registers each by name."""
