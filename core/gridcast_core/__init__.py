"""The little that every gridcast package shares."""
