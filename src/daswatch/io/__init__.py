"""Any source of samples, as an ordered stream of blocks in metres and UTC."""
