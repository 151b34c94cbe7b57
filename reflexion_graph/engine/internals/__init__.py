"""Every use of another library's private names. Each raises if that library has changed."""
