/* Static data that comes and goes with its library. */
unsigned data[3][16384];
