TEST_ALL_PACKAGES += default-jdk-headless libzookeeper-java
BENCH_PACKAGES += default-jdk-headless
