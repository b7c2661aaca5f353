TEST_ALL_PACKAGES += python3 libpython3-dev gunicorn
