"""The shop assistant's tools. They only read, and money is in dollars."""
