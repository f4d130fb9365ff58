"""One module for each label format. Each turns a file into raw annotations, which `data.reader` joins to photos."""
