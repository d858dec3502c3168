from skbuild import setup

setup(name="numerics-probe", version="1", packages=["numerics_probe"])
