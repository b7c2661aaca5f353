TEST_PACKAGES += procps util-linux bsdutils
