@"%~dp0python\python.exe" -m crabsight %*
