"""One module a label format. Each turns text into sheets; `data.reader` joins those to photos."""
