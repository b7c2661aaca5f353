TEST_ALL_PACKAGES += rustc cargo librust-parking-lot-dev
