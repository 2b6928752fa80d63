"""What every part uses: errors, files, values, arrays and troubles."""
